"""The commands, the Python verbs, the gate and the report formats. No mathematics lives here."""
