from glob import glob

from setuptools import find_packages, setup

NAME = "posefusion_ros"
NODES = ("absolute_pose", "relative_pose", "fusion", "robot_bridge", "visualizer")

setup(
    name=NAME,
    version="0.1.0",
    description="Localize a warehouse robot from one camera, in ROS 2.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed", "models/*", "config/*", "evaluation/*.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/config", glob("config/*")),
    ],
    install_requires=[
        'backports.zstd; python_version < "3.14"',
        "lz4",
        "matplotlib>=3.5",
        "numba",
        "numpy>=1.21",
        "opencv-python-headless>=4.5.4",
        "pillow",
        "poselib>=2.0.5",
        "psutil",
        "pyyaml",
        "rosbags>=0.11",
        "rosbags-image>=0.10.4",
        "scipy>=1.8",
        "torch>=2.3,<2.17",  # TorchScript is being removed, so each release must be tried first.
        "tqdm",
    ],
    extras_require={
        "sim": ["trimesh"],
        "sfm": ["optuna", "pycolmap>=4"],
        "train": ["tensorboard", "timm", "torchvision"],
        "compare": ["tsai>=1.0.1", "torch<2.16"],  # fastai, which tsai imports, needs torch.jit.script.
        # Real rclpy for machines with no ROS. A robot uses its own.
        "ros": [
            "ros-rclpy[fastrtps]",
            "ros-diagnostic-msgs",
            "ros-geometry-msgs",
            "ros-nav-msgs",
            "ros-sensor-msgs",
            "ros-std-srvs",
        ],
        "test": ["evo", "hypothesis", "import-linter", "mypy", "pytest", "pytest-xdist", "ruff", "types-PyYAML"],
    },
    entry_points={
        "console_scripts": [f"posefusion = {NAME}.cli.main:main", *(f"{node} = {NAME}.nodes.{node}:main" for node in NODES)]
    },
)
