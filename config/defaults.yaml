# Every parameter at its default. Copy this file, change what you need, and give it as params_file:=FILE.
# Made by `make reference`.
/**:
  ros__parameters:

    ## absolute_pose, relative_pose, fusion, visualizer
    # The folder that `posefusion map` made. absolute_pose needs it; the others use its models and map.
    site: ""
    # The name of the Site's frame.
    map_frame: "map"

    ## absolute_pose, relative_pose, visualizer
    # A calibration file, used in place of camera_info.
    calibration: ""
    # raw reads `image` and compressed reads `image/compressed`; auto takes the first of them that is published. One of auto, raw, compressed.
    image_transport: "auto"

    ## absolute_pose, relative_pose, fusion
    # Where networks run; auto takes CUDA for large ones. One of auto, cpu, cuda.
    device: "auto"

    ## absolute_pose
    # APR model file; empty takes the Site's own.
    apr_model: ""
    # APR poses: refined against the map in the model, only checked against it, or raw, which may be far off. auto refines the default network's and checks those of the papers' networks. One of auto, refined, checked, raw.
    apr_output: "auto"
    # Absolute-pose method: lookup in the Site's map, or its APR network. One of sfm, apr.
    absolute: "sfm"
    # Most map patches aligned in one frame. From 50 to 2000.
    max_patches: 300
    # Seconds between searches of the whole map while lost. From 0.0 to 10.0.
    search_interval: 0.12
    # The new file that the service absolute_pose/save_calibration writes.
    calibration_out: ""

    ## relative_pose
    # Relative-pose method; flow-lstm is the paper's. One of flow-gru, flow-lstm.
    relative: "flow-gru"
    # RPR model file; empty takes the Site's own, or else the shipped one.
    relative_model: ""

    ## fusion
    # Fusion method. Offline, pgo looks ahead and pgo-causal does not; none passes the absolute poses through. One of trnn, lstm, gru, mgu, ran, sru, qrnn, cfn, fcn, tcn, resnet, rescnn, inceptiontime, xceptiontime, omniscalecnn, lstm-fcn, gru-fcn, mlstm-fcn, tst, tsit, tsperceiver, tssequencerplus, mwdn, xcm, gmlp, kalman, pgo, pgo-causal, none.
    fusion: "trnn"
    # Fusion model file; empty takes the Site's own, or else the shipped one.
    fusion_model: ""
    # Seconds without an absolute pose after which the pose is lost. From 0.0 to 60.0.
    max_coast_time: 2.0
    # The same limit while wheel odometry carries the pose. From 0.0 to 600.0.
    max_wheel_coast_time: 10.0
    # Position standard deviation in metres past which no pose goes out. From 0.01 to 1000000.0.
    max_uncertainty: 0.15
    # Seconds that fusion waits for a frame's other inputs; raise it on a slow computer. From 0.0 to 1.0.
    deadline: 0.015
    # Seconds without a frame after which wheel odometry sets the pace. From 0.02 to 10.0.
    camera_timeout: 0.2

    ## robot_bridge
    # The parent of the published transform; keep it equal to map_frame.
    global_frame_id: "map"
    # The frame of the robot's odometry.
    odom_frame_id: "odom"
    # The robot's own frame.
    base_frame_id: "base_link"
    # The camera's optical frame; empty takes the one that the camera's messages name.
    camera_frame_id: ""
    # Publish map to odom. Turn it off where another node does.
    tf_broadcast: true
    # Publish odom to base too, for a rig with no odometry.
    publish_odom: false
    # Publish x, y and yaw only, and refuse a pose in which the robot is not upright.
    planar: true
    # Seconds by which map to odom is dated ahead. From 0.0 to 10.0.
    transform_tolerance: 0.3
    # Seconds over which a small correction of map to odom is spread. From 0.0 to 5.0.
    smoothing_time: 0.2
    # Seconds without a fused pose after which map to odom stops. From 0.05 to 60.0.
    pose_timeout: 1.0
    # Metres a second that the robot never exceeds; anything faster is a jump. From 0.1 to 100.0.
    max_speed: 4.0
    # Activate at once, without waiting for a lifecycle manager.
    autostart: true

    ## visualizer
    # Most poses in a drawn path; the oldest go first. From 2 to 100000.
    path_length: 1000
    # Metres between the poses of a drawn path. From 0.001 to 10.0.
    path_spacing: 0.05
    # Most drawn images a second. From 0.1 to 100.0.
    image_rate: 10.0
