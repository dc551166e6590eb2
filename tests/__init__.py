"""A regular package, so that one named `tests` which a library installs cannot shadow it."""
