"""Decorators that record what the contract says of a function. The labels are model-labelled."""


def right(kind, *causes, **options):
    """With these options, the audit must pass, with a note of one of `causes` if any is given."""
    return _label(True, kind, causes, options)


def wrong(kind, *causes, **options):
    """With these options, the audit must fail, naming one of `causes` if any is given."""
    return _label(False, kind, causes, options)


def _label(passes, kind, causes, options):
    def record(function):
        function.label = (passes, causes, {"kind": kind, **options})
        return function

    return record


def labelled(module):
    return {name: item for name, item in vars(module).items() if hasattr(item, "label")}
