-- Scrambles a list of 32-bit numbers. Unlike DuckDB's own hash, it never changes between versions.
-- Each round is a pass of its own, because a macro works out its argument again at every use.
create macro fold32(x) as xor(x, x >> 16::ubigint);
create macro times32(x, factor) as (x * factor::ubigint) & 4294967295::ubigint;
create macro mix32(numbers) as
(numbers)
    .apply(lambda x: times32(fold32(x), 569420461))
    .apply(lambda x: times32(fold32(x), 1935289751))
    .apply(lambda x: fold32(x))
