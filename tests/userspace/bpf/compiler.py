class Compiler:
    def __init__(self, _config):
        pass

    def descriptors(self):
        return {}
