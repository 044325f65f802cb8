from ripresa.files.source import Source as Source
