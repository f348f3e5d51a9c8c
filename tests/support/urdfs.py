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


@contextlib.contextmanager
def edited_aida(path):
    yield (robot := Robot())
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(robot.root).write(path)
