"""From a table of utterances to a `Verifier`: recipes, systems, and the stages that train them."""
