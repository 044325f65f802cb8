"""What callers and workers can ask of the engine.

The API's handlers check a request and then call one of these: start, resume, retry or cancel a run,
vote, fire an event, save a flow. `schedules` keeps each scheduled flow's next run in place.
"""
