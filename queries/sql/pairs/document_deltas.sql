-- One row per run with a control, probe step and probed document: its mean loss, and that less the control's.
-- Rows from elsewhere that name no document go by `part`: the corpus's document that holds them, if it is found.
create view document_deltas as
select
    run, step, split, part, any_value(doc) as doc, any_value(source) as source, leaked, count(*) as n,
    nats(sum(ticks(loss)), n) as loss, nats(sum(ticks(paired.loss) - ticks(other_loss)), n) as delta
from control_pairs as paired
join stored_targets using (sample, idx)
join matched using (sample, idx)
left join document_sources using (sample, doc)
where part is not null
group by run, step, split, part, leaked
