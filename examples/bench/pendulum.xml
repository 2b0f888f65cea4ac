<mujoco model="double pendulum">
  <option timestep="0.004"/>
  <default>
    <joint axis="0 1 0" damping="0.01"/>
    <geom type="capsule" size="0.03" fromto="0 0 0 0.4 0 0" contype="0"/>
  </default>
  <worldbody>
    <body pos="0 0 1">
      <joint/>
      <geom/>
      <body pos="0.4 0 0">
        <joint range="-120 120"/>
        <geom/>
      </body>
    </body>
  </worldbody>
</mujoco>
