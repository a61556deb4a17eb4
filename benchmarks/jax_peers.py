"""The peers that live beside JAX, which uses every core."""

import jax
import optax

from benchmarks.contender import rate


def evosax_pendulum(hidden, generations, normalize):
    from evosax.algorithms import Open_ES
    from evosax.problems import GymnaxProblem
    from evosax.problems.networks import MLP

    policy = MLP((*hidden, 1), output_fn=lambda x, key: 2 * x)
    problem, key = GymnaxProblem("Pendulum-v1", policy, use_normalize_obs=normalize), jax.random.key(0)
    solution = problem.sample(key)
    es = Open_ES(256, solution, optimizer=optax.adam(0.03), std_schedule=optax.constant_schedule(0.1))
    params = es.default_params

    def generation(carry, key):
        state, problem_state = carry
        ask, play, tell = jax.random.split(key, 3)
        population, state = es.ask(ask, state, params)
        fitness, problem_state, _ = problem.eval(play, population, problem_state)
        return (es.tell(tell, population, -fitness, state, params)[0], problem_state), fitness.mean()

    run = jax.jit(lambda carry: jax.lax.scan(generation, carry, jax.random.split(key, generations)))
    start = es.init(key, solution, params), problem.init(key)
    return lambda: rate(lambda: jax.block_until_ready(run(start)), generations * 256 * 200)


def rejax_cartpole(steps, n_steps, n_epochs, n_envs=8, minibatches=1, hidden=(64, 64)):
    """With one epoch and one minibatch, PPO does the work of A2C, which rejax lacks."""
    from rejax import PPO

    ppo = PPO.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": tuple(hidden)},
        num_envs=n_envs,
        num_steps=n_steps,
        num_epochs=n_epochs,
        num_minibatches=minibatches,
        total_timesteps=steps,
        eval_freq=steps,
    ).replace(eval_callback=lambda *_: ())
    run = jax.jit(ppo.train)
    return lambda: rate(lambda: jax.block_until_ready(run(jax.random.PRNGKey(0))), steps)


def sbx_sac(steps):
    from sbx import SAC

    model = SAC("MlpPolicy", "Pendulum-v1", batch_size=100, learning_starts=0, policy_kwargs={"net_arch": [64, 64]})
    return lambda: rate(lambda: model.learn(steps, reset_num_timesteps=False), steps)
