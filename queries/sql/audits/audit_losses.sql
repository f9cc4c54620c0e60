-- One row per audited target, pathway and mode: its loss with the read disabled, and without.
create view audit_losses as
with sources as (
    select distinct samples.sample, doc, source
    from stored_samples as samples
    join stored_documents as labelled on (labelled.corpus_id, labelled.split) = (samples.corpus_id, samples.origin)
    where samples.split = 'val'
)

select
    run, step, changed.pathway, changed.mode, doc, pos, visible, source, context, target, r, who.unit,
    changed.loss, normal.loss as normal_loss, ticks(changed.loss) - ticks(normal.loss) as change
from (from stored_audits where mode != 'normal') as changed
join (from stored_audits where mode = 'normal') as normal using (run, step, sample, idx)
join stored_targets as who using (sample, idx)
left join stored_frequencies using (sample, idx)
left join sources using (sample, doc)
