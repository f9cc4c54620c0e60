-- One row per run with a control, probe step and target that both scored. `other_loss` is the control's.
create view beside_control as
from described(control_pairs)
