"""One module for each `--format`, with a function `render(report) -> str`."""

FORMATS = ("text", "json", "junit", "github", "sarif", "html")
