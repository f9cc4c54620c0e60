-- One row per run, traced step, split and exact r. Train losses are online ones, so there is no gap here.
create view trace_by_frequency as
select run, step, split, r, n, nats(total, n) as loss
from trace_sums
