"""Reading and writing flow files. The command line and the clients share this one reader."""

SUFFIXES = (".yaml", ".yml", ".json")
