"""Turning a report into text. `views` say what to show, as blocks; each format draws and escapes them."""
