"""The comments of `graph.proto` and `reason.proto`. The stubs drop them, so they are kept apart."""

from functools import cache
from importlib.resources import files

from google.protobuf.descriptor_pb2 import FileDescriptorSet


@cache
def read_comments() -> dict[str, str]:
    """By the full name of what each describes."""
    compiled = FileDescriptorSet.FromString((files("ripresa.v1") / "comments.binpb").read_bytes())
    comments = {}
    for file in compiled.file:
        for location in file.source_code_info.location:
            if location.leading_comments:
                element, names = file, [file.package]
                for number, index in zip(location.path[::2], location.path[1::2], strict=True):
                    list_name = element.DESCRIPTOR.fields_by_number[number].name
                    element = getattr(element, list_name)[index]
                    names.append(element.name)
                comments[".".join(names)] = " ".join(location.leading_comments.split())
    return comments
