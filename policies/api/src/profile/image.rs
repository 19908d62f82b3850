//! Compares image names. One image can be spelt in several ways.

#[derive(Debug, Clone, Copy)]
pub struct Image<'a> {
    repository: &'a str,
    tag: Option<&'a str>,
    digest: Option<&'a str>,
}

impl<'a> Image<'a> {
    pub fn new(name: &'a str) -> Self {
        let (name, digest) = name.split_once('@').map_or((name, None), |(name, digest)| (name, Some(digest)));
        // A colon before a slash is that of a registry's port.
        let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (name, tag) = tagged.map_or((name, None), |(name, tag)| (name, Some(tag)));
        // Container runtimes fill these in.
        let name = name.strip_prefix("docker.io/").unwrap_or(name);
        let repository = name.strip_prefix("library/").unwrap_or(name);
        Self { repository, tag: tag.or(digest.is_none().then_some("latest")), digest }
    }

    pub fn has_repository_of(self, other: Self) -> bool {
        self.repository == other.repository
    }

    /// Digests decide where both have one, and otherwise tags.
    pub fn is(self, other: Self) -> bool {
        self.has_repository_of(other)
            && self.digest.zip(other.digest).map_or(self.tag == other.tag, |(ours, theirs)| ours == theirs)
    }
}

#[cfg(test)]
mod tests {
    use super::Image;

    #[test]
    fn spellings_of_one_image_are_the_same() {
        for (a, b, same_repository, same) in [
            ("serve", "docker.io/library/serve:latest", true, true),
            ("serve:1", "serve:1@sha256:a", true, true),
            ("serve:1@sha256:a", "serve@sha256:a", true, true),
            ("serve:1@sha256:a", "serve:1@sha256:b", true, false),
            ("serve", "serve@sha256:a", true, false),
            ("host:5000/serve", "host:5000/serve:2", true, false),
            ("host:5000/serve", "host:5000/train", false, false),
        ] {
            let (a, b) = (Image::new(a), Image::new(b));
            assert_eq!((a.has_repository_of(b), a.is(b)), (same_repository, same), "{a:?} {b:?}");
        }
    }
}
