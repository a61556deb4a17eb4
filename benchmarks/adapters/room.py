"""Building room.c as an FMU, for the benchmark and the tests."""

import re
import subprocess
import tempfile
import zipfile
from pathlib import Path

import fmpy
from fmpy import fmi2, fmi3

SOURCE = Path(__file__).with_name("room.c")
# In the order of room.c's: the name, the type in FMI 2 and in FMI 3, the causality, the start and the unit.
VARIABLES = (
    ("T_room", "Real", "Float64", "output", None, "degC"),
    ("power", "Real", "Float64", "input", 0, "kW"),
    ("T_out", "Real", "Float64", "input", 5, "degC"),
    ("T_start", "Real", "Float32", "parameter", 20, "degC"),
    ("wall.loss[1]", "Real", "Float64", "parameter", 0.25, "kW/K"),
    ("steps", "Integer", "Int32", "output", None, None),
    ("fan", "Boolean", "Boolean", "input", "false", None),
    ("is_cold", "Boolean", "Boolean", "output", None, None),
    ("floors", "Integer", "Int32", "parameter", 1, None),
)


def description(version, interface, once):
    lines = []
    for reference, (name, old, new, causality, start, unit) in enumerate(VARIABLES):
        variability = "fixed" if causality == "parameter" else "continuous" if old == "Real" else "discrete"
        traits = f'name="{name}" valueReference="{reference}" causality="{causality}" variability="{variability}"'
        value = f' start="{start}"' * (start is not None) + f' unit="{unit}"' * bool(unit)
        value += ' min="0" max="10.1"' * (name == "power")
        lines.append(
            f"<ScalarVariable {traits}><{old}{value}/></ScalarVariable>"
            if version == 2
            else f"<{new} {traits}{value}/>"
        )
    token, only_once = "guid" if version == 2 else "instantiationToken", str(once).lower()
    return (
        f'<fmiModelDescription fmiVersion="{version}.0" modelName="Room" {token}="room">'
        f'<{interface} modelIdentifier="Room" canBeInstantiatedOnlyOncePerProcess="{only_once}"/>'
        f"<ModelVariables>{''.join(lines)}</ModelVariables><ModelStructure/></fmiModelDescription>"
    )


def build(path, version=2, once=False, interface="CoSimulation", platform=None):
    """Every function that room.c lacks returns an error."""
    source = SOURCE.read_text()
    defined = set(re.findall(r"fmi\d\w+", source))
    for number, kind in re.findall(r"^ACCESSORS\((\d), (\w+)", source, re.MULTILINE):
        defined |= {f"fmi{number}Get{kind}", f"fmi{number}Set{kind}"}
    wanted = {name for name in (*dir(fmi2.FMU2Slave), *dir(fmi3.FMU3Slave)) if re.match(r"fmi\d", name)}
    source += "".join(f"int {name}(void) {{ return ERROR; }}\n" for name in sorted(wanted - defined))
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(path, "w") as archive:
        command = ["cc", "-O2", "-shared", "-fPIC", *["-DGLOBAL"] * once, "-x", "c", "-", "-o", Path(folder, "room")]
        subprocess.run(command, input=source, text=True, check=True)
        platform = platform or (fmpy.platform if version == 2 else fmpy.platform_tuple)
        archive.write(Path(folder, "room"), f"binaries/{platform}/Room{fmpy.sharedLibraryExtension}")
        archive.writestr("modelDescription.xml", description(version, interface, once))
    return path
