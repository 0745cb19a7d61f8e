<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS with room in shared memory for raw images. The default segment, 512 kB, is smaller than one
  640x480 colour frame. The segment belongs to the publisher, so start the camera driver with:

    export FASTDDS_DEFAULT_PROFILES_FILE=/path/to/fastdds.xml    # Humble, Jazzy: FASTRTPS_DEFAULT_PROFILES_FILE

  This profile uses the network, even under Humble's ROS_LOCALHOST_ONLY; fastdds_localhost.xml does not.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="posefusion" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
