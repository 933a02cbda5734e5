<mujoco model="crawler">
  <option timestep="0.01"/>
  <default>
    <geom contype="1" conaffinity="0" rgba="0.9 0.6 0.2 1"/>
    <joint axis="0 1 0"/>
    <motor ctrlrange="-1 1" gear="15"/>
  </default>
  <worldbody>
    <light pos="0 -2 4" directional="true" dir="0 0.5 -1"/>
    <geom type="plane" size="100 2 0.1" conaffinity="1" rgba="0.5 0.6 0.5 1"/>
    <body name="torso" pos="0 0 0.07">
      <camera name="track" mode="trackcom" pos="0 -2.5 0.5" xyaxes="1 0 0 0 0 1"/>
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="z" type="slide" axis="0 0 1"/>
      <joint name="pitch"/>
      <geom type="capsule" fromto="-0.25 0 0 0.25 0 0" size="0.07" friction="0.3" priority="1"/>
      <body name="arm" pos="0.25 0 0">
        <joint name="shoulder" range="-45 45" damping="1" armature="0.1"/>
        <geom type="capsule" fromto="0 0 0 0.2 0 0.15" size="0.03"/>
        <body name="hand" pos="0.2 0 0.15">
          <joint name="elbow" range="-45 60" damping="1" armature="0.1"/>
          <geom type="capsule" fromto="0 0 0 0.15 0 -0.19" size="0.03" friction="1.5"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder"/>
    <motor joint="elbow"/>
  </actuator>
</mujoco>
