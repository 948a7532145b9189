//! TensorFlow's wire schemas.
