"""The places in a traced equation where it is not smooth, or where a smooth pulse may hide.

`reader` finds and holds them, `marks` follows how each value moves, `sites` says what each kind of
switch does, and `nested` and `loops` look inside calls and loops. `intervals` bounds a function of
the time over a range, `continuity` tells a kink from a jump, and `resting` finds static friction.
"""
