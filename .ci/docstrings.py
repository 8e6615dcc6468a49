"""Prepares the docstrings for the site's API page."""

import inspect

import griffe

import remtide


class AsUsersSeeThem(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring is None:
            return
        # The options of a model are added to a function's docstring only when it is imported.
        if obj.is_function and obj.parent.is_module and obj.name in remtide.__all__:
            obj.docstring.value = inspect.getdoc(getattr(remtide, obj.name))
        # Only under this heading is an example shown as code.
        obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
