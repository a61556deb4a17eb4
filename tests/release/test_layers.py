"""Only an algorithm's own files know which algorithm is running."""

import ast
from pathlib import Path

import pytest

import upslope

SOURCE = Path(upslope.__file__).parent
CLASSES = {"A2C", "PPO", "ES", "SAC", "DQN", "ActorCritic", "OffPolicySettings", "OnPolicy", "OffPolicy"}
OWN = ("algorithms", "settings", "agents")


@pytest.mark.slow
def test_no_other_module_asks_by_type_or_by_getattr():
    asked = []
    for path in (path for path in SOURCE.rglob("*.py") if path.relative_to(SOURCE).parts[0] not in OWN):
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(call, ast.Call) and ast.unparse(call.func) in ("isinstance", "getattr", "hasattr"):
                names = {node.id for node in ast.walk(call) if isinstance(node, ast.Name)}
                if names & CLASSES or (call.func.id != "isinstance" and ast.unparse(call.args[0]).endswith("settings")):
                    asked.append(f"{path.name}: {ast.unparse(call)}")
    assert asked == []
