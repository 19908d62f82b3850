//! Draws tables, HTML pages and SVG charts. It knows nothing of GPUs or pods.

mod axis;
pub mod chart;
pub mod html;
pub mod text;
