# A tree of 1,015 jobs, which even one slot can run:  kiln submit examples/fan-out.yaml
name: fan-out
noop:
  children:
    - count: 1000
    - count: 2
      estimated_cost: 10
      spec:
        children:
          - count: 6
