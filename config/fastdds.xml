<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS with room for whole pictures. Point FASTRTPS_DEFAULT_PROFILES_FILE here for camera
     drivers. UDP stays on, so other hosts are still reached. -->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>pictures_in_memory</transport_id>
        <type>SHM</type>
        <maxMessageSize>8388608</maxMessageSize>
        <segment_size>50331648</segment_size>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>network</transport_id>
        <type>UDPv4</type>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="uav_perception" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>pictures_in_memory</transport_id>
          <transport_id>network</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
