"""Writes a profile as YAML that people can read and edit: one line for each operator."""

import io

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from onnxmill.profiles.spec import Profile


def as_yaml(profile: Profile) -> str:
    fields = profile.model_dump(mode="json", exclude_defaults=True)
    for operator, limits in fields.get("operators", {}).items():
        fields["operators"][operator] = line = CommentedMap(limits)
        line.fa.set_flow_style()
    writer, text = YAML(), io.StringIO()
    writer.default_flow_style, writer.width = None, 116
    writer.dump(fields, text)
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines())
