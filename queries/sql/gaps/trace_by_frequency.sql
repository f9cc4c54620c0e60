-- One row per run, traced step, split and exact r. Train losses are online ones, so there is no gap here.
create view trace_by_frequency as
select run, step, split, r, count(*) as n, nats(sum(ticks(loss)), count(*)) as loss
from trace
group by run, step, split, r
