-- Audits in the form of `control_pairs`. `other` is the pathway and mode, and `other_loss` the normal loss.
create view audit_pairs as
select
    run, {pathway: changed.pathway, mode: changed.mode} as other, step, 'val' as split, sample, idx,
    changed.loss, normal.loss as other_loss
from (from stored_audits where mode != 'normal') as changed
join (from stored_audits where mode = 'normal') as normal using (run, step, sample, idx)
