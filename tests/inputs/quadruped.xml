<!-- As in Menagerie's quadrupeds, qpos0 violates the knee limits and collision geoms are in group 3. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005"/>
  <default>
    <joint axis="0 1 0" damping="0.5" armature="0.01"/>
    <geom type="capsule" size="0.015" group="3" conaffinity="0" rgba="0.8 0.5 0.2 1"/>
    <position kp="20" inheritrange="1"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" group="0" conaffinity="1" rgba="0.4 0.5 0.5 1"/>
    <body name="trunk" pos="0 0 0.3">
      <freejoint name="root"/>
      <geom type="box" size="0.18 0.07 0.03"/>
      <site name="imu"/>
      <body name="front_left_thigh" pos="0.15 0.09 0">
        <joint name="front_left_hip" range="-0.5 2"/>
        <geom fromto="0 0 0 0 0 -0.12"/>
        <body name="front_left_shank" pos="0 0 -0.12">
          <joint name="front_left_knee" range="-2.5 -0.5"/>
          <geom name="front_left" fromto="0 0 0 0 0 -0.12"/>
          <site name="front_left" pos="0 0 -0.12"/>
        </body>
      </body>
      <body name="front_right_thigh" pos="0.15 -0.09 0">
        <joint name="front_right_hip" range="-0.5 2"/>
        <geom fromto="0 0 0 0 0 -0.12"/>
        <body name="front_right_shank" pos="0 0 -0.12">
          <joint name="front_right_knee" range="-2.5 -0.5"/>
          <geom name="front_right" fromto="0 0 0 0 0 -0.12"/>
          <site name="front_right" pos="0 0 -0.12"/>
        </body>
      </body>
      <body name="rear_left_thigh" pos="-0.15 0.09 0">
        <joint name="rear_left_hip" range="-0.5 2"/>
        <geom fromto="0 0 0 0 0 -0.12"/>
        <body name="rear_left_shank" pos="0 0 -0.12">
          <joint name="rear_left_knee" range="-2.5 -0.5"/>
          <geom name="rear_left" fromto="0 0 0 0 0 -0.12"/>
          <site name="rear_left" pos="0 0 -0.12"/>
        </body>
      </body>
      <body name="rear_right_thigh" pos="-0.15 -0.09 0">
        <joint name="rear_right_hip" range="-0.5 2"/>
        <geom fromto="0 0 0 0 0 -0.12"/>
        <body name="rear_right_shank" pos="0 0 -0.12">
          <joint name="rear_right_knee" range="-2.5 -0.5"/>
          <geom name="rear_right" fromto="0 0 0 0 0 -0.12"/>
          <site name="rear_right" pos="0 0 -0.12"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="front_left_hip" joint="front_left_hip"/>
    <position name="front_left_knee" joint="front_left_knee"/>
    <position name="front_right_hip" joint="front_right_hip"/>
    <position name="front_right_knee" joint="front_right_knee"/>
    <position name="rear_left_hip" joint="rear_left_hip"/>
    <position name="rear_left_knee" joint="rear_left_knee"/>
    <position name="rear_right_hip" joint="rear_right_hip"/>
    <position name="rear_right_knee" joint="rear_right_knee"/>
  </actuator>
  <sensor>
    <jointpos name="hip_angle" joint="front_left_hip"/>
    <gyro name="gyro" site="imu"/>
  </sensor>
  <keyframe>
    <key name="crouch" qpos="0 0 0.13 1 0 0 0 1.1 -2.2 1.1 -2.2 1.1 -2.2 1.1 -2.2"/>
    <key name="home" qpos="0 0 0.2 1 0 0 0 0.7 -1.4 0.7 -1.4 0.7 -1.4 0.7 -1.4"
      ctrl="0.7 -1.3 0.7 -1.3 0.7 -1.3 0.7 -1.3"/>
  </keyframe>
</mujoco>
