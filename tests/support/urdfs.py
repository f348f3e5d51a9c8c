"""URDFs for tests: Aida's, with edits, and those of pybullet_data."""

import contextlib
from xml.etree import ElementTree

from canter.envs.aida.model import urdf_text

A1, LAIKAGO, MINI_CHEETAH = "a1/a1.urdf", "laikago/laikago_toes_zup.urdf", "mini_cheetah/mini_cheetah.urdf"
TETRAHEDRON = "v 0 0 0\nv 0.1 0 0\nv 0 0.1 0\nv 0 0 0.1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


class Robot:
    def __init__(self):
        self.root = ElementTree.fromstring(urdf_text())

    def link(self, name):
        return self.root.find(f"link[@name='{name}']")

    def joint(self, name):
        return self.root.find(f"joint[@name='{name}']")

    def add(self, text, to=None):
        (self.root if to is None else to).append(ElementTree.fromstring(text))

    def remove(self, prefix):
        for element in [each for each in self.root if each.get("name").startswith(prefix)]:
            self.root.remove(element)

    def attach(self, name, parent, kind="continuous", origin=""):
        inertial = '<inertial><mass value="0.2"/><inertia ixx="1e-3" iyy="1e-3" izz="1e-3"/></inertial>'
        self.add(f'<link name="{name}">{inertial}</link>')
        links = f'<parent link="{parent}"/><child link="{name}"/><origin {origin}/>'
        self.add(f'<joint name="{name}_joint" type="{kind}">{links}</joint>')

    def add_mesh(self, name, link="trunk", tag="collision"):
        self.add(f'<{tag}><geometry><mesh filename="{name}"/></geometry></{tag}>', self.link(link))


def write_spider(path):
    """A small robot whose hips turn about the vertical, with a light trunk between its sprawling legs."""

    def link(name, mass, size, centre):
        x, y, z = (mass * (sum(side**2 for side in size) - side**2) / 12 for side in size)
        origin = f'<origin xyz="{centre}"/>'
        inertial = f'<inertial>{origin}<mass value="{mass}"/><inertia ixx="{x}" iyy="{y}" izz="{z}"/></inertial>'
        box = f'<geometry><box size="{" ".join(map(str, size))}"/></geometry>'
        return f'<link name="{name}">{inertial}<collision>{origin}{box}</collision></link>'

    def joint(parent, child, place, axis):
        parts = f'<parent link="{parent}"/><child link="{child}"/><origin xyz="{place}"/><axis xyz="{axis}"/>'
        return f'<joint name="{child}_joint" type="revolute">{parts}<limit lower="-1.5" upper="1.5"/></joint>'

    parts = [link("trunk", 4, (0.36, 0.14, 0.08), "0 0 0")]
    for leg, ahead, left in (("FL", 1, 1), ("FR", 1, -1), ("RL", -1, 1), ("RR", -1, -1)):
        hip, thigh, calf = (f"{leg}_{part}" for part in ("hip", "thigh", "calf"))
        parts += [
            link(hip, 0.2, (0.04, 0.04, 0.04), "0 0 0"),
            link(thigh, 0.2, (0.03, 0.12, 0.03), f"0 {0.06 * left} 0"),
            link(calf, 0.15, (0.02, 0.02, 0.18), "0 0 -0.09"),
            joint("trunk", hip, f"{0.18 * ahead} {0.07 * left} 0", "0 0 1"),
            joint(hip, thigh, f"0 {0.04 * left} 0", "1 0 0"),
            joint(thigh, calf, f"0 {0.12 * left} 0", "1 0 0"),
        ]
    path.write_text(f'<robot name="spider">{"".join(parts)}</robot>')
    return path


@contextlib.contextmanager
def edited_aida(path):
    yield (robot := Robot())
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(robot.root).write(path)
