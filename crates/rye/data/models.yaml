# List prices in dollars for a million tokens, for the standard tier. `long` holds for the whole of a
# request whose input is `above` that many tokens. `suites/test_providers.py` compares each price with
# the genai-prices package.
date: 2026-12-31
makers:
  openai:
    gpt-4o: {input: 2.5, output: 10, cached_input: 1.25, context: 128000, max_output: 16384}
    gpt-4o-mini: {input: 0.15, output: 0.6, cached_input: 0.075, context: 128000, max_output: 16384}
    gpt-4.1: {input: 2, output: 8, cached_input: 0.5, context: 1047576, max_output: 32768}
    gpt-4.1-mini: {input: 0.4, output: 1.6, cached_input: 0.1, context: 1047576, max_output: 32768}
    gpt-5: {input: 1.25, output: 10, cached_input: 0.125, context: 272000, max_output: 128000}
    gpt-5-mini: {input: 0.25, output: 2, cached_input: 0.025, context: 272000, max_output: 128000}
    gpt-5.1: {input: 1.25, output: 10, cached_input: 0.125, context: 272000, max_output: 128000}
    gpt-5.2: {input: 1.75, output: 14, cached_input: 0.175, context: 272000, max_output: 128000}
    gpt-5.2-pro: {input: 21, output: 168, context: 272000, max_output: 128000}
    gpt-5.3-codex: {input: 1.75, output: 14, cached_input: 0.175, context: 272000, max_output: 128000}
    gpt-5.4: {input: 2.5, output: 15, cached_input: 0.25, context: 1050000, max_output: 128000,
      long: {above: 272000, input: 5, output: 22.5, cached_input: 0.5}}
    gpt-5.4-mini: {input: 0.75, output: 4.5, cached_input: 0.075, context: 272000, max_output: 128000}
    gpt-5.4-nano: {input: 0.2, output: 1.25, cached_input: 0.02, context: 272000, max_output: 128000}
    gpt-5.4-pro: {input: 30, output: 180, context: 1050000, max_output: 128000,
      long: {above: 272000, input: 60, output: 270}}
    gpt-5.5: {input: 5, output: 30, cached_input: 0.5, context: 1050000, max_output: 128000,
      long: {above: 272000, input: 10, output: 45, cached_input: 1}}
    gpt-5.5-pro: {input: 30, output: 180, context: 1050000, max_output: 128000,
      long: {above: 272000, input: 60, output: 270}}
    gpt-5.6: {input: 5, output: 30, cached_input: 0.5, cache_write: 6.25, context: 922000, max_output: 128000,
      long: {above: 272000, input: 10, output: 45, cached_input: 1, cache_write: 12.5}}
    gpt-5.6-sol: {input: 5, output: 30, cached_input: 0.5, cache_write: 6.25, context: 922000, max_output: 128000,
      long: {above: 272000, input: 10, output: 45, cached_input: 1, cache_write: 12.5}}
    gpt-5.6-terra: {input: 2, output: 12, cached_input: 0.2, cache_write: 2.5, context: 922000, max_output: 128000,
      long: {above: 272000, input: 4, output: 18, cached_input: 0.4, cache_write: 5}}
    gpt-5.6-luna: {input: 0.2, output: 1.2, cached_input: 0.02, cache_write: 0.25, context: 922000, max_output: 128000,
      long: {above: 272000, input: 0.4, output: 1.8, cached_input: 0.04, cache_write: 0.5}}
    gpt-6-astra: {input: 10, output: 50, cached_input: 1, cache_write: 12.5, context: 922000, max_output: 128000,
      long: {above: 272000, input: 20, output: 75, cached_input: 2, cache_write: 25}}
    gpt-6-sol: {input: 2, output: 10, cached_input: 0.2, cache_write: 2.5, context: 922000, max_output: 128000,
      long: {above: 272000, input: 4, output: 15, cached_input: 0.4, cache_write: 5}}
    gpt-6-luna: {input: 0.1, output: 0.5, cached_input: 0.01, cache_write: 0.125, context: 922000, max_output: 128000,
      long: {above: 272000, input: 0.2, output: 0.75, cached_input: 0.02, cache_write: 0.25}}
    gpt-6.1-sol: {input: 2, output: 10, cached_input: 0.1, cache_write: 2.5, context: 922000, max_output: 128000,
      long: {above: 272000, input: 4, output: 15, cached_input: 0.2, cache_write: 5}}
    gpt-6.1-terra: {input: 1, output: 5, cached_input: 0.05, cache_write: 1.25, context: 922000, max_output: 128000,
      long: {above: 272000, input: 2, output: 7.5, cached_input: 0.1, cache_write: 2.5}}
    gpt-6.2-astra: {input: 8, output: 40, cached_input: 0.4, cache_write: 10, context: 922000, max_output: 128000,
      long: {above: 272000, input: 16, output: 60, cached_input: 0.8, cache_write: 20}}
    gpt-6.2-sol: {input: 2, output: 10, cached_input: 0.1, cache_write: 2.5, context: 922000, max_output: 128000,
      long: {above: 272000, input: 4, output: 15, cached_input: 0.2, cache_write: 5}}
    gpt-6.3-astra: {input: 8, output: 40, cached_input: 0.4, cache_write: 10, context: 922000, max_output: 128000,
      long: {above: 272000, input: 16, output: 60, cached_input: 0.8, cache_write: 20}}
  anthropic:
    claude-haiku-4-5: {input: 1, output: 5, cached_input: 0.1, cache_write: 1.25, context: 200000, max_output: 64000}
    claude-haiku-5-5: {input: 0.1, output: 0.5, cached_input: 0.01, cache_write: 0.125, context: 1000000, max_output: 128000,
      long: {above: 100000, input: 0.5, output: 2.5, cached_input: 0.05, cache_write: 0.625}}
    claude-sonnet-4-5: {input: 3, output: 15, cached_input: 0.3, cache_write: 3.75, context: 200000, max_output: 64000}
    claude-sonnet-4-6: {input: 3, output: 15, cached_input: 0.3, cache_write: 3.75, context: 1000000, max_output: 128000}
    claude-sonnet-5: {input: 2, output: 10, cached_input: 0.2, cache_write: 2.5, context: 1000000, max_output: 128000}
    claude-sonnet-5-5: {input: 2, output: 10, cached_input: 0.1, cache_write: 2.5, context: 1000000, max_output: 128000}
    claude-opus-4-5: {input: 5, output: 25, cached_input: 0.5, cache_write: 6.25, context: 200000, max_output: 64000}
    claude-opus-4-6: {input: 5, output: 25, cached_input: 0.5, cache_write: 6.25, context: 1000000, max_output: 128000}
    claude-opus-4-7: {input: 5, output: 25, cached_input: 0.5, cache_write: 6.25, context: 1000000, max_output: 128000}
    claude-opus-4-8: {input: 5, output: 25, cached_input: 0.5, cache_write: 6.25, context: 1000000, max_output: 128000}
    claude-opus-5: {input: 5, output: 25, cached_input: 0.5, cache_write: 6.25, context: 1000000, max_output: 128000}
    claude-opus-5-5: {input: 4, output: 20, cached_input: 0.2, cache_write: 5, context: 1000000, max_output: 128000}
    claude-fable-5: {input: 10, output: 50, cached_input: 1, cache_write: 12.5, context: 1000000, max_output: 128000}
    claude-fable-5-1: {input: 10, output: 50, cached_input: 0.25, cache_write: 12.5, context: 1000000, max_output: 128000}
    claude-fable-5-2: {input: 8, output: 40, cached_input: 0.2, cache_write: 10, context: 1000000, max_output: 128000}
  # For 3.6 to 3.8 Flash, these are the prices from 2027-01-01. Until then they are half.
  google:
    gemini-2.5-flash-lite: {input: 0.1, output: 0.4, cached_input: 0.01, context: 1048576, max_output: 65536}
    gemini-3-flash-preview: {input: 0.5, output: 3, cached_input: 0.05, context: 1048576, max_output: 65536}
    gemini-3.1-flash-lite: {input: 0.25, output: 1.5, cached_input: 0.025, context: 1048576, max_output: 65536}
    gemini-3.1-pro-preview: {input: 2, output: 12, cached_input: 0.2, context: 1048576, max_output: 65536,
      long: {above: 200000, input: 4, output: 18, cached_input: 0.4}}
    gemini-3.5-flash: {input: 1.5, output: 9, cached_input: 0.15, context: 1048576, max_output: 65536}
    gemini-3.5-flash-lite: {input: 0.3, output: 2.5, cached_input: 0.03, context: 1048576, max_output: 65536}
    gemini-3.6-flash: {input: 1.5, output: 7.5, cached_input: 0.15, context: 1048576, max_output: 65536}
    gemini-3.7-flash: {input: 1.5, output: 7.5, cached_input: 0.15, context: 1048576, max_output: 65536}
    gemini-3.8-flash: {input: 1.5, output: 7.5, cached_input: 0.15, context: 1048576, max_output: 65536}
    gemini-4-carbon: {input: 4, output: 20, cached_input: 0.2, context: 1048576, max_output: 1048576}
    gemini-4-neon: {input: 3, output: 15, cached_input: 0.15, context: 1048576, max_output: 1048576}
    gemini-4-hydrogen: {input: 1.5, output: 7.5, cached_input: 0.075, context: 1048576, max_output: 1048576}
  # These are the prices of the peak hours. At other times they are half.
  deepseek:
    deepseek-flash: {input: 0.3, output: 1.2, cached_input: 0.006, context: 1000000, max_output: 393216}
    deepseek-v4-pro: {input: 1.32, output: 3.96, cached_input: 0.044, context: 1000000, max_output: 393216}
