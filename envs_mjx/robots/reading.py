"""A user's MJCF or URDF file as a serial arm: its joints, and the surface of each link."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import trimesh

from envs_mjx.robots.adapting import Unsuitable

MOST_FILE_BYTES, MOST_MESH_BYTES = 5 * 10**6, 200 * 10**6
FEWEST_JOINTS, MOST_JOINTS, SHORTEST, LONGEST = 4, 9, 0.2, 4.0
TOOL_NAMES = ("tool", "tcp", "tool0", "grip_site", "pinch", "attachment_site", "ee_link", "flange")
HINGE, Geom = mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtGeom

Surface = tuple[trimesh.Trimesh, np.ndarray]  # And its colour.


@dataclass(frozen=True)
class SourceArm:
    """Every frame is the base's, with the arm's joints at zero."""

    name: str
    model: mujoco.MjModel
    data: mujoco.MjData
    joints: list[int]
    links: list[list[Surface]]  # The base's, then those that each joint is the last to move.
    tool: np.ndarray
    tool_turn: np.ndarray
    tool_name: str
    home: np.ndarray | None


def read_arm(file: Path, tool: str | None) -> SourceArm:
    try:
        model = _spec(file).compile()
    except Unsuitable:
        raise
    except (ValueError, ElementTree.ParseError) as error:
        reason = " ".join(str(error).split()).removeprefix("Error: ")
        raise Unsuitable(f"{reason}. Give an MJCF or URDF file with STL or OBJ meshes") from None
    joints = _arm_joints(model)
    data = mujoco.MjData(model)
    data.qpos[model.jnt_qposadr[joints]] = 0
    mujoco.mj_kinematics(model, data)
    links = _links(model, data, joints)
    if not links[-1] or sum(map(bool, links)) < len(links) / 2:
        raise Unsuitable("its links have no shapes. Give a model with meshes or primitives")
    corners = np.vstack([mesh.bounds for link in links[1:] for mesh, _ in link])
    if not SHORTEST < (length := np.linalg.norm(np.ptp(corners, axis=0))) < LONGEST:
        raise Unsuitable(f"it is {length:.3g} m long. Write its lengths and meshes in metres")
    keys = [model.key(number) for number in range(model.nkey)]
    home = next((key.qpos for key in keys if key.name.lower() == "home"), None)
    return SourceArm(
        model.names.split(b"\0")[0].decode().replace("MuJoCo Model", file.stem),
        model,
        data,
        joints,
        links,
        *_tool(model, data, joints[-1], links[-1], tool),
        None if home is None else home[model.jnt_qposadr[joints]],
    )


def _spec(file: Path) -> mujoco.MjSpec:
    if file.stat().st_size > MOST_FILE_BYTES:
        raise Unsuitable(
            f"it is over {MOST_FILE_BYTES // 10**6} MB. Keep meshes in their own files"
        )
    root = ElementTree.fromstring(file.read_bytes())
    if root.tag == "robot":
        _prepare_urdf(root, file.resolve().parent)
    elif root.tag != "mujoco":
        raise Unsuitable("it is neither MJCF nor URDF")
    if root.tag == "mujoco" and file.suffix == ".xml":  # MuJoCo opens no other name itself.
        spec = mujoco.MjSpec.from_file(str(file))
    else:
        spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, "unicode"))
        spec.modelfiledir = str(file.resolve().parent)
    meshes = [file.parent / spec.meshdir / mesh.file for mesh in spec.meshes if mesh.file]
    if sum(each.stat().st_size for each in meshes if each.exists()) > MOST_MESH_BYTES:
        raise Unsuitable(f"its meshes are over {MOST_MESH_BYTES // 10**6} MB. Simplify them")
    # Only looks and kinematics count, so no fault of the masses may stand in the way.
    spec.compiler.boundmass = spec.compiler.boundinertia = 1e-6
    spec.compiler.balanceinertia, spec.compiler.fusestatic = True, False
    for mesh in spec.meshes:
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    return spec


def _prepare_urdf(root: ElementTree.Element, folder: Path) -> None:
    """Resolve ROS's package paths, and keep each link's visual shapes if MuJoCo can read them."""
    if any("xacro" in element.tag for element in root.iter()):
        raise Unsuitable("it is a xacro template. Expand it first, with `xacro FILE > arm.urdf`")
    for old in root.findall("mujoco"):
        root.remove(old)
    options = {"discardvisual": "false", "fusestatic": "false", "strippath": "false"}
    ElementTree.SubElement(ElementTree.SubElement(root, "mujoco"), "compiler", options)
    for link in root.findall("link"):
        visual = link.findall("visual")
        names = [mesh.get("filename", "") for each in visual for mesh in each.iter("mesh")]
        readable = visual and all(name.lower().endswith((".stl", ".obj")) for name in names)
        for unused in link.findall("collision") if readable else visual:
            link.remove(unused)
    for mesh in root.iter("mesh"):
        name = mesh.get("filename", "").replace("\\", "/").removeprefix("file://")
        package, parts = name.startswith("package://"), Path(name.removeprefix("package://")).parts
        places = [folder / name]
        if package:
            places = [top.joinpath(*parts[n:]) for top in (folder, *folder.parents) for n in (0, 1)]
        mesh.set("filename", str(next(filter(Path.exists, places), places[0])))
    for joint in root.findall("joint"):
        if joint.find("mimic") is not None:  # A finger's.
            joint.set("type", "fixed")


def _arm_joints(model: mujoco.MjModel) -> list[int]:
    """The one long chain of hinges. What hangs off its end, such as fingers, is held still."""

    def chain(body: int) -> list[int]:
        own = np.flatnonzero(model.jnt_bodyid == body).tolist()
        return [*chain(model.body_parentid[body]), *own] if body else []

    chains = [chain(body) for body in range(model.nbody)]
    longest = max(chains, key=len)
    forks = [
        (sum(a == b for a, b in zip(longest, other, strict=False)), len(other))
        for other in chains
        if other != longest[: len(other)]
    ]
    # Things that lie about in the scene share no joint with the arm, and have one of their own.
    forks = [(shared, count) for shared, count in forks if shared or count > 1]
    trunk = longest[: min((shared for shared, _ in forks), default=len(longest))]
    while trunk and model.jnt_type[trunk[-1]] == mujoco.mjtJoint.mjJNT_SLIDE:
        trunk.pop()
    if not FEWEST_JOINTS <= len(trunk) <= MOST_JOINTS or len(longest) > len(trunk) + 3:
        shape = (
            f"its joints branch after the first {len(trunk)}"
            if forks
            else f"it has {len(trunk)} joints"
        )
        raise Unsuitable(
            f"it is not a serial arm of {FEWEST_JOINTS} to {MOST_JOINTS} joints: {shape}. "
            "Give a model of one arm alone"
        )
    for joint in trunk:
        if model.jnt_type[joint] != HINGE:
            name = model.joint(joint).name
            raise Unsuitable(f"it is not a serial arm of hinges. Make the joint {name!r} fixed")
    return trunk


def _link_of(model: mujoco.MjModel, joints: list[int], body: int) -> int:
    """How many of the arm's joints move the body."""
    if body == 0:
        return 0
    own = int(np.sum(model.jnt_bodyid[joints] == body))
    return own + _link_of(model, joints, model.body_parentid[body])


def _links(model: mujoco.MjModel, data: mujoco.MjData, joints: list[int]) -> list[list[Surface]]:
    links: list[list[Surface]] = [[] for _ in range(len(joints) + 1)]
    root, axis = model.body_rootid[model.jnt_bodyid[joints[0]]], data.xanchor[joints[0]]
    shown = model.geom_group < 3  # As in MuJoCo's viewer. A link with nothing shown uses the rest.
    for geom in range(model.ngeom):
        body = model.geom_bodyid[geom]
        if not (shown[geom] or not shown[model.geom_bodyid == body].any()):
            continue
        if (mesh := _mesh(model, geom)) is None:
            continue
        mesh.vertices = mesh.vertices @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
        is_base = np.abs(mesh.bounds[:, :2] - axis[:2]).max() < 0.3 and mesh.bounds[1, 2] > 0.005
        if model.body_rootid[body] == root or (model.body_weldid[body] == 0 and is_base):
            material = model.geom_matid[geom]
            colour = model.geom_rgba[geom] if material < 0 else model.mat_rgba[material]
            links[_link_of(model, joints, body)].append((mesh, colour[:3]))
    return links


def _mesh(model: mujoco.MjModel, geom: int) -> trimesh.Trimesh | None:
    size, make = model.geom_size[geom], trimesh.creation
    match Geom(model.geom_type[geom]):
        case Geom.mjGEOM_MESH:
            mesh = model.mesh(model.geom_dataid[geom])
            vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
            faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
            return trimesh.Trimesh(vertices, faces, process=False)
        case Geom.mjGEOM_BOX:
            return make.box(2 * size)
        case Geom.mjGEOM_CYLINDER:
            return make.cylinder(size[0], 2 * size[1])
        case Geom.mjGEOM_CAPSULE:
            return make.capsule(2 * size[1], size[0])
        case Geom.mjGEOM_SPHERE:
            return make.icosphere(2, size[0])
        case Geom.mjGEOM_ELLIPSOID:
            return make.icosphere(2).apply_scale(size)
    return None


def _tool(
    model: mujoco.MjModel, data: mujoco.MjData, last: int, hand: list[Surface], wanted: str | None
) -> tuple[np.ndarray, np.ndarray, str]:
    """Its point and frame, and what those were taken from."""

    def carried(body: int) -> bool:
        return bool(_link_of(model, [last], body))

    frames = {model.body(n).name: data.body(n) for n in range(model.nbody) if carried(n)}
    sites = [n for n in range(model.nsite) if carried(model.site_bodyid[n])]
    frames |= {model.site(n).name: data.site(n) for n in sites}
    if wanted is not None and wanted not in frames:
        raise Unsuitable(
            f"it has no {wanted!r} after its last joint. Choose --tool among {list(frames)}"
        )
    named = (name for usual in TOOL_NAMES for name in frames if name.lower().endswith(usual))
    points, anchor = np.vstack([mesh.vertices for mesh, _ in hand]), data.xanchor[last]
    frame, facing = None, data.xaxis[last]
    if name := wanted or next(named, None):
        frame = frames[name]
        turn = frame.xmat.reshape(3, 3)
        if wanted or abs(turn[:, 2] @ facing) > 0.5:
            return frame.xpos.copy(), turn.copy(), repr(name)
    # The way out of the arm is away from the joints before the last.
    earlier = (anchor - data.xanchor[last - 2]) @ facing + ((points - anchor) @ facing).mean()
    facing = facing * np.copysign(1, earlier)
    turn = trimesh.geometry.align_vectors([0, 0, 1], facing)[:3, :3]
    if frame is not None:
        return frame.xpos.copy(), turn, repr(name)
    return anchor + facing * ((points - anchor) @ facing).max(), turn, "the tip of its last link"
