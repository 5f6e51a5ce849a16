//! Other people's models, and the examples that they are given.
