-- Audits in the form of `control_pairs`. `other` is the pathway and mode, and `other_loss` the normal loss.
create view audit_pairs as
from beside_normal(stored_audits)
