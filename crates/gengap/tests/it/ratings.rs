//! Ratings as people save them.
