-- One row per run, checkpoint, pathway and mode: how far val loss rises when the pathway cannot be read.
create view audits as
with whole as (select run, step, pathway, mode, unit, change, 0 as grp from audit_losses)

select * exclude (grp)
from audit_effects(whole)
order by run, step, pathway, mode
