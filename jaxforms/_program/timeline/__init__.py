"""The part of an equation that reads the time but not the state, and so is known in advance.

`reader` finds its switches and pulses, `sites` says what each kind of switch does, `nested` opens
loops and calls, and `intervals` bounds such a part over a range of times.
"""
