SELECT name, capabilities FROM pools
