import asyncio

from mien.fair_limiter import FairLimiter


def test_limiter_leaves_capacity_for_each_further_owner():
    limiter = FairLimiter(64)
    assert [sum(limiter.try_acquire(owner) for _ in range(64)) for owner in "abcde"] == [48, 12, 3, 1, 0]


def test_limiter_serves_owners_round_robin_and_skips_canceled_waiters():
    async def run_scenario():
        limiter, order = FairLimiter(1), []

        async def use_limiter(owner):
            await limiter.acquire(owner)
            order.append(owner)
            await asyncio.sleep(0)
            limiter.release(owner)

        await limiter.acquire("first")
        tasks = [asyncio.create_task(use_limiter(owner)) for owner in "xyaaabb"]
        await asyncio.sleep(0)
        tasks[0].cancel()
        limiter.release("first")
        tasks[1].cancel()  # After it was granted.
        await asyncio.wait(tasks)
        return "".join(order), limiter.try_acquire("last")

    assert asyncio.run(run_scenario()) == ("ababa", True)


def test_limiter_does_not_starve_large_request():
    async def run_scenario():
        limiter = FairLimiter(100)
        await limiter.acquire("a", 40)
        large, small = (asyncio.create_task(limiter.acquire(*request)) for request in (("b", 70), ("a", 1)))
        await asyncio.sleep(0)
        await limiter.acquire("c", 5)  # An owner that holds nothing does not wait behind them.
        assert (large.done(), small.done()) == (False, False)
        limiter.release("a", 40)
        await asyncio.gather(large, small)

    asyncio.run(run_scenario())
