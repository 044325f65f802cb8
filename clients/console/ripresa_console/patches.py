"""Says a text in terms of the one before it, so that a small change is a small message."""

# A new line, or the start and the end of a stretch of the old lines.
Piece = str | list[int]


def patch(old: list[str], new: list[str]) -> list[Piece]:
    """Takes one pass. `difflib` finds shorter patches, but can take quadratic time."""
    places = {line: place for place, line in enumerate(old)}
    pieces: list[Piece] = []
    stretch: list[int] = []
    for line in new:
        if stretch and old[stretch[1] : stretch[1] + 1] == [line]:
            stretch[1] += 1
        else:
            stretch = [places[line], places[line] + 1] if line in places else []
            pieces.append(stretch or line)
    return pieces
