-- `audit_pairs`, from a table like `stored_audits`.
create macro beside_normal(audited) as table
select
    run, {pathway: changed.pathway, mode: changed.mode} as other, step, 'val' as split, sample, idx,
    changed.loss, normal.loss as other_loss
from (from query_table(audited) where mode != 'normal') as changed
join (from query_table(audited) where mode = 'normal') as normal using (run, step, sample, idx)
