"""The parts of annotations that several alerts share, as Go templates."""

import re

NODE_DASHBOARD = (
    "/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}"
)
FLEET_DASHBOARD = "/d/mlx-fleet"
ERRORS_DASHBOARD = "/d/mlx-cqe"

# Switches, cables and users choose names, and chat programs turn brackets and `//` into links.
# Stray brackets go first, since dropping one can bring two slashes together.
FILTER = r'| reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-"'

_FIELDS = {
    "filter": FILTER,
    # A central source reads the logs of other hosts.
    "host": "{{ or $labels.origin_host $labels.instance }}",
    "doctor": "`mlx-exporter doctor --url {instance}`",
    "facts": """
        {{- range printf "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device
        | query | sortByLabel "order" }}, {{ .Labels.fact {filter} }}{{ end }}""",
}


def expand(text: str) -> str:
    """Replaces each `{field}` with its entry in `_FIELDS`, or else with the label of that name."""

    def template(field: re.Match[str]) -> str:
        name = field[1]
        return expand(_FIELDS[name]) if name in _FIELDS else f"{{{{ $labels.{name} }}}}"

    return re.sub(r"\{(\w+)\}", template, text)


def site(label: str) -> str:
    """An address from `rules/site.yml`."""
    return f'{{{{ with query "mlx:site:info" }}}}{{{{ . | first | label "{label}" }}}}{{{{ end }}}}'
