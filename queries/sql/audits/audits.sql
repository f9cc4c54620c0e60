-- One row per run, checkpoint, pathway and mode: how far val loss rises when the pathway cannot be read.
create view audits as
with whole as (
    select paired.*, unit, 0 as grp
    from audit_pairs as paired
    join clean(stored_targets, stored_matches) using (sample, idx)
)

select * exclude (grp)
from audit_effects(whole)
order by run, step, pathway, mode
