"""The server side of the canvas and its editor, whose scripts are in `static`."""
