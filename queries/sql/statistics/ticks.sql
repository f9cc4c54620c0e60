-- A loss in whole 2^-20 nats. Sums of integers are the same on any number of threads.
create macro ticks(loss) as (loss::double * 1048576)::bigint
