<?xml version="1.0"?>
<package format="3">
  <name>posefusion_ros</name>
  <version>0.1.0</version>
  <description>Localize a warehouse robot from one camera.</description>
  <maintainer email="maintainers@posefusion.example">posefusion_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
