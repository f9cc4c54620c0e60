-- A Poisson(1) weight for each of a list of pools. It depends on the seed, replicate, split and pool alone,
-- so train and val are independent, while bins and runs are paired.
create macro replicate_salt(split, replicate) as
mix32([mix32([getvariable('seed')::ubigint])[1] // 2 + (split = 'val')::ubigint * 1000 + replicate::ubigint])[1];

create macro poisson_weights(pools, salt) as [
    case  -- the distribution's cumulative chances, times 2^32
        when draw < 1580030169 then 0 when draw < 3160060337 then 1 when draw < 3950075422 then 2
        when draw < 4213413783 then 3 when draw < 4279248374 then 4 when draw < 4292415292 then 5
        when draw < 4294609778 then 6 when draw < 4294923276 then 7 else 8
    end::double
    for draw in mix32([xor(salt, pool::ubigint) for pool in pools])
]
