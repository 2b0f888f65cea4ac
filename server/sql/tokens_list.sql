-- People sign in every day, so their sign-ins are left out once they have expired.
SELECT * FROM tokens WHERE subject IS NULL OR expires_at > now() ORDER BY id
