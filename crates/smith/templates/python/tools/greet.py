"""Greet someone by name."""

CONFIG_SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def execute(params: dict[str, str], project_path: str) -> dict[str, str]:
    """Return any JSON value. To use the network, a secret or other files, declare PERMISSIONS."""
    return {"greeting": f"Hello, {params['name']}"}
